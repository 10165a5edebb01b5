-- Working tables: they commit with the log, and cannot be derived from it. Back them up with it.

-- When each payment and refund is next due. A queue, so it is vacuumed by count, not by share.
CREATE TABLE due_work (
    tenant_id     uuid NOT NULL,
    aggregate_id  uuid NOT NULL,
    due_at        timestamptz,
    since         timestamptz,
    claimed_at    timestamptz,
    answered_at   timestamptz,
    reconciled_at timestamptz,
    prompted_at   timestamptz,
    owed_since    timestamptz,
    repeats       bigint NOT NULL,
    has_issues    boolean NOT NULL,
    channel       text COLLATE "C" NOT NULL,
    action        text,
    prompt        text,
    PRIMARY KEY (aggregate_id, tenant_id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0);

CREATE INDEX due_work_by_time ON due_work (tenant_id, channel, due_at) WHERE due_at IS NOT NULL;

-- The exchange journal: reports that changed nothing, counted for each version of their object.
CREATE TABLE exchange (
    tenant_id    uuid NOT NULL,
    aggregate_id uuid NOT NULL,
    version      bigint NOT NULL,
    count        bigint NOT NULL,
    first_at     timestamptz NOT NULL,
    last_at      timestamptz NOT NULL,
    source       text COLLATE "C" NOT NULL,
    outcome      text COLLATE "C" NOT NULL,
    -- These four are of the latest report.
    actor        text NOT NULL,
    channel_code text,
    detail       text,
    sha256       text,
    PRIMARY KEY (aggregate_id, version, source, outcome, tenant_id)
) WITH (fillfactor = 80);

-- When an outside reconciler last leased a channel's work.
CREATE TABLE last_lease (
    tenant_id uuid NOT NULL,
    channel   text COLLATE "C" NOT NULL,
    leased_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, channel)
);

-- What a key may do, and whether it is revoked, is in the log.
CREATE TABLE api_key (
    tenant_id uuid NOT NULL,
    key_id    text COLLATE "C" NOT NULL,
    sha256    bytea NOT NULL,
    PRIMARY KEY (tenant_id, key_id)
);

-- Which streams of a few small kinds (channels, say) a tenant has, so that they can be listed.
CREATE TABLE directory (
    tenant_id      uuid NOT NULL,
    aggregate_type text COLLATE "C" NOT NULL,
    name           text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, aggregate_type, name)
);

-- Personal data stays out of the log, so that it can be erased.
CREATE TABLE merchant_contact (
    tenant_id   uuid NOT NULL,
    channel     text NOT NULL,
    merchant_id text NOT NULL,
    phone       text,
    PRIMARY KEY (tenant_id, channel, merchant_id)
);
