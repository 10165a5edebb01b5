-- The outbox. These are working tables too. Endpoints are in the log, and their URLs and secrets are sealed.

-- What was announced about the event at a position. It never changes, so every attempt sends the same bytes.
CREATE TABLE webhook_message (
    tenant_id    uuid NOT NULL,
    position     bigint NOT NULL,
    created_at   timestamptz NOT NULL,
    aggregate_id uuid NOT NULL,
    id           text NOT NULL,
    type         text NOT NULL,
    -- What people call the object, such as its payment_no.
    number       text NOT NULL,
    body         text NOT NULL,
    PRIMARY KEY (tenant_id, position)
);

CREATE INDEX webhook_message_by_object ON webhook_message (aggregate_id);

-- One message on its way to one endpoint. A queue, so it is vacuumed by count, not by share.
CREATE TABLE webhook_delivery (
    tenant_id  uuid NOT NULL,
    position   bigint NOT NULL,
    -- While a node holds it, this is when the claim lapses.
    due_at     timestamptz,
    -- A result counts only if it is of this claim.
    claimed_at timestamptz,
    attempts   bigint NOT NULL,
    -- Since it was queued or last replayed.
    failures   bigint NOT NULL,
    endpoint   text COLLATE "C" NOT NULL,
    status     text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, endpoint, position)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000, autovacuum_vacuum_cost_delay = 0);

CREATE INDEX webhook_delivery_by_time ON webhook_delivery (tenant_id, endpoint, due_at, position) WHERE due_at IS NOT NULL;
CREATE INDEX webhook_delivery_undelivered ON webhook_delivery (tenant_id, endpoint, status, position) WHERE status <> 'delivered';

CREATE TABLE webhook_attempt (
    tenant_id   uuid NOT NULL,
    position    bigint NOT NULL,
    at          timestamptz NOT NULL,
    http_status bigint,
    endpoint    text COLLATE "C" NOT NULL,
    -- Why there was no reply.
    error       text,
    PRIMARY KEY (tenant_id, position, endpoint, at)
);

-- When each endpoint next has work. Nodes poll this, so neither a backlog nor an idle tenant costs them anything.
CREATE TABLE webhook_due (
    tenant_id uuid NOT NULL,
    endpoint  text COLLATE "C" NOT NULL,
    due_at    timestamptz,
    PRIMARY KEY (tenant_id, endpoint)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 0);

CREATE INDEX webhook_due_by_time ON webhook_due (due_at) WHERE due_at IS NOT NULL;
