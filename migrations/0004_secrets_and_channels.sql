-- Channel keys and webhook secrets stay out of the log, sealed under the secret key that key_id names.
CREATE TABLE secret (
    tenant_id  uuid NOT NULL,
    name       text COLLATE "C" NOT NULL,
    key_id     text COLLATE "C" NOT NULL,
    ciphertext bytea NOT NULL,
    PRIMARY KEY (tenant_id, name)
);

-- Finds built-in channels without replaying them. keys_digest is null for one that became external.
CREATE TABLE channel_account (
    tenant_id   uuid NOT NULL,
    channel     text COLLATE "C" NOT NULL,
    kind        text NOT NULL,
    callback_id text COLLATE "C" NOT NULL,
    keys_digest text,
    PRIMARY KEY (tenant_id, channel)
);

-- What the payer needs in order to pay. A channel gives it once, and pay_info holds a signature.
CREATE TABLE checkout (
    tenant_id    uuid NOT NULL,
    aggregate_id uuid NOT NULL,
    qr_code      text,
    pay_info     text,
    PRIMARY KEY (aggregate_id, tenant_id)
);

-- What callbacks claimed, until queries have had their chance to bear it out.
CREATE TABLE callback_claim (
    tenant_id      uuid NOT NULL,
    id             uuid NOT NULL,
    aggregate_id   uuid NOT NULL,
    due_at         timestamptz NOT NULL,
    asked_again_at timestamptz,
    claim          text NOT NULL,
    PRIMARY KEY (id, tenant_id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0);

CREATE INDEX callback_claim_by_time ON callback_claim (due_at, tenant_id);

-- Each channel's last day of calls and rejected callbacks: 24 rows, reused by the hour of the day.
CREATE TABLE channel_tally (
    tenant_id          uuid NOT NULL,
    channel            text COLLATE "C" NOT NULL,
    hour_of_day        bigint NOT NULL,
    hour               timestamptz NOT NULL,
    calls              bigint NOT NULL,
    errors             bigint NOT NULL,
    rejected_callbacks bigint NOT NULL,
    last_error_at      timestamptz,
    last_rejected_at   timestamptz,
    last_error         text,
    PRIMARY KEY (tenant_id, channel, hour_of_day)
) WITH (fillfactor = 50);
