-- The log and its heads. Every tenant table has tenant_id in each unique key, so that it can be distributed.
-- Identifiers use the "C" collation: it is the fastest, and no C library upgrade can reorder it.

CREATE TABLE tenant (
    tenant_id uuid PRIMARY KEY,
    name      text NOT NULL CONSTRAINT tenant_name_taken UNIQUE
);

-- Every write to a tenant's rows locks this row first.
CREATE TABLE tenant_head (
    tenant_id   uuid PRIMARY KEY,
    position    bigint NOT NULL,
    hash        bytea NOT NULL,
    recorded_at timestamptz NOT NULL,
    -- A node that does not know this format refuses to write.
    format      integer NOT NULL,
    -- Random, and new with each commit: a node that finds its own knows that nobody wrote since.
    stamp       bigint NOT NULL
) WITH (fillfactor = 20, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- The postgres-es table, with four more columns.
CREATE TABLE events (
    tenant_id      uuid NOT NULL,
    position       bigint NOT NULL,
    recorded_at    timestamptz NOT NULL,
    sequence       bigint NOT NULL,
    aggregate_type text COLLATE "C" NOT NULL,
    aggregate_id   text COLLATE "C" NOT NULL,
    event_type     text NOT NULL,
    event_version  text NOT NULL,
    -- json, not jsonb: the hash covers these exact bytes.
    payload        json NOT NULL,
    metadata       json NOT NULL,
    hash           bytea NOT NULL,
    PRIMARY KEY (tenant_id, position)
);

CREATE UNIQUE INDEX events_stream ON events (aggregate_id, aggregate_type, sequence, tenant_id);

CREATE FUNCTION refuse_rewriting_events() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'events is append-only: % is refused', TG_OP;
END
$$;

CREATE TRIGGER events_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewriting_events();
