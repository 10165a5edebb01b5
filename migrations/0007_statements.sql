-- Statements. These are working tables: the log has each import's digest and totals, but not its rows.
-- They are too large to write under a tenant's head, so `statement_turn` orders their writers instead.

-- An import holds its channel's turn by inserting this row. It never commits, so a crash frees it.
CREATE TABLE statement_turn (
    tenant_id uuid NOT NULL,
    channel   text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, channel)
);

-- A file's rows on their way in. They never commit either, so each import sees only its own.
CREATE UNLOGGED TABLE statement_staging (
    tenant_id      uuid NOT NULL,
    ordinal        bigint NOT NULL,
    line           bigint NOT NULL,
    unix_time      bigint,
    unix_day       integer,
    kind           text COLLATE "C" NOT NULL,
    status         text COLLATE "C" NOT NULL,
    amount         numeric NOT NULL,
    currency       text COLLATE "C" NOT NULL,
    fee            numeric,
    fee_currency   text COLLATE "C",
    trace_no       text COLLATE "C",
    number         text COLLATE "C",
    serial         text COLLATE "C",
    reference      text COLLATE "C",
    payment_number text COLLATE "C",
    merchant_id    text COLLATE "C"
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- An import's rows take the ids that follow its own.
CREATE SEQUENCE statement_import_id INCREMENT BY 4294967296 START WITH 4294967296;

CREATE TABLE statement_import (
    tenant_id   uuid NOT NULL,
    id          bigint NOT NULL,
    -- When its event was recorded. Null while it is unfinished.
    imported_at timestamptz,
    day         date NOT NULL,
    through     date NOT NULL,
    channel     text COLLATE "C" NOT NULL,
    sha256      text COLLATE "C" NOT NULL,
    summary     json NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

CREATE INDEX statement_import_by_day ON statement_import (tenant_id, channel, through);
CREATE INDEX statement_import_by_digest ON statement_import (tenant_id, channel, sha256);

-- The rows of the files in force. One with no line stands for what the ledger has and that file lacks.
CREATE TABLE statement_row (
    tenant_id      uuid NOT NULL,
    id             bigint NOT NULL,
    line           bigint,
    occurred_at    timestamptz,
    -- Of the payment or refund that it was matched to, and when the ledger says that its money moved.
    position       bigint,
    moved_at       timestamptz,
    day            date NOT NULL,
    -- It agreed with the read model.
    agrees         boolean NOT NULL,
    -- False only for an agreeing row on the ledger's own day, when no other row has its number.
    odd            boolean NOT NULL,
    channel        text COLLATE "C" NOT NULL,
    kind           text COLLATE "C" NOT NULL,
    -- Our payment_no or refund_no; if it matched neither, whatever the file calls it.
    business_no    text COLLATE "C" NOT NULL,
    status         text COLLATE "C",
    amount         numeric NOT NULL,
    currency       text NOT NULL,
    fee            numeric,
    fee_currency   text,
    number         text,
    serial         text,
    reference      text,
    payment_number text,
    merchant_id    text COLLATE "C",
    -- Null on a matched row.
    findings       jsonb,
    detail         text,
    PRIMARY KEY (tenant_id, id)
);

CREATE INDEX statement_row_odd ON statement_row (tenant_id, channel, business_no) WHERE odd;
CREATE INDEX statement_row_unmatched ON statement_row (tenant_id, id) WHERE findings IS NOT NULL;

-- Numbers whose issues may no longer fit their rows. Whichever import comes next works them off.
CREATE TABLE statement_review (
    tenant_id   uuid NOT NULL,
    channel     text COLLATE "C" NOT NULL,
    business_no text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, channel, business_no)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

ALTER TABLE channel_account ADD COLUMN fetch_statements boolean NOT NULL DEFAULT false;

-- When a merchant's statement for a day may next be asked for.
CREATE TABLE statement_fetch (
    tenant_id   uuid NOT NULL,
    day         date NOT NULL,
    due_at      timestamptz NOT NULL,
    channel     text COLLATE "C" NOT NULL,
    merchant_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, channel, day, merchant_id)
);

-- These find a day's money without reading all history. Block ranges cost a live write next to nothing.
CREATE INDEX payment_by_moved_at ON payment_transaction
    USING brin ((coalesce(occurred_at, paid_at)) timestamptz_minmax_multi_ops) WITH (autosummarize = on);
CREATE INDEX refund_by_moved_at ON order_refund
    USING brin ((coalesce(occurred_at, concluded_at)) timestamptz_minmax_multi_ops) WITH (autosummarize = on);

-- Successes that were learned of late, perhaps after their day's statement.
CREATE INDEX payment_learned_late ON payment_transaction (tenant_id, paid_at)
    WHERE paid_at - occurred_at > interval '1 minute';
CREATE INDEX refund_learned_late ON order_refund (tenant_id, concluded_at)
    WHERE concluded_at - occurred_at > interval '1 minute';
