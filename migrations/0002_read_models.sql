-- Read models: each row is a function of one stream, and `counterfoil rebuild` restores it.
-- `position` is that of the stream's first event, so it orders rows by creation.

CREATE TABLE payment_transaction (
    tenant_id         uuid NOT NULL,
    position          bigint NOT NULL,
    version           bigint NOT NULL,
    created_at        timestamptz NOT NULL,
    updated_at        timestamptz NOT NULL,
    expires_at        timestamptz NOT NULL,
    paid_at           timestamptz,
    occurred_at       timestamptz,
    close_attempts    bigint NOT NULL,
    payment_no        text COLLATE "C" NOT NULL,
    trace_no          text COLLATE "C" NOT NULL,
    channel           text COLLATE "C" NOT NULL,
    order_no          text COLLATE "C",
    merchant_id       text COLLATE "C",
    status            text COLLATE "C" NOT NULL,
    amount            numeric NOT NULL,
    currency          text NOT NULL,
    description       text NOT NULL,
    method            text,
    settlement        text NOT NULL,
    paid_amount       numeric NOT NULL,
    paid_currency     text NOT NULL,
    refunded_amount   numeric NOT NULL,
    refunding_amount  numeric NOT NULL,
    refundable_amount numeric NOT NULL,
    fee               numeric,
    confirm_status    text,
    confirm_amount    numeric,
    channel_serial    text COLLATE "C",
    channel_code      text,
    "references"      jsonb NOT NULL,
    metadata          jsonb NOT NULL,
    search_terms      jsonb,
    PRIMARY KEY (tenant_id, payment_no)
);

CREATE INDEX payment_by_position ON payment_transaction (tenant_id, position);
-- Most payments succeed, so the index above finds those.
CREATE INDEX payment_by_status ON payment_transaction (tenant_id, status, position) WHERE status <> 'SUCCEEDED';
CREATE INDEX payment_by_channel ON payment_transaction (tenant_id, channel, position);
CREATE INDEX payment_by_order ON payment_transaction (tenant_id, order_no) WHERE order_no IS NOT NULL;
CREATE INDEX payment_by_serial ON payment_transaction (tenant_id, channel_serial) WHERE channel_serial IS NOT NULL;
CREATE INDEX payment_by_term ON payment_transaction USING gin (search_terms jsonb_path_ops)
    WITH (fastupdate = off) WHERE search_terms IS NOT NULL;

CREATE TABLE order_refund (
    tenant_id            uuid NOT NULL,
    position             bigint NOT NULL,
    version              bigint NOT NULL,
    created_at           timestamptz NOT NULL,
    updated_at           timestamptz NOT NULL,
    concluded_at         timestamptz,
    occurred_at          timestamptz,
    send_attempts        bigint NOT NULL,
    automatic            boolean NOT NULL,
    reversed             boolean NOT NULL,
    refund_no            text COLLATE "C" NOT NULL,
    trace_no             text COLLATE "C" NOT NULL,
    payment_no           text COLLATE "C" NOT NULL,
    channel              text COLLATE "C" NOT NULL,
    order_no             text COLLATE "C",
    merchant_id          text COLLATE "C",
    status               text COLLATE "C" NOT NULL,
    amount               numeric NOT NULL,
    currency             text NOT NULL,
    reason               text,
    refunded_amount      numeric NOT NULL,
    fee                  numeric,
    abandon_requested_by text,
    channel_serial       text COLLATE "C",
    channel_code         text,
    "references"         jsonb NOT NULL,
    metadata             jsonb NOT NULL,
    PRIMARY KEY (tenant_id, refund_no)
);

CREATE INDEX refund_by_position ON order_refund (tenant_id, position);
CREATE INDEX refund_by_status ON order_refund (tenant_id, status, position) WHERE status <> 'SUCCEEDED';
CREATE INDEX refund_by_channel ON order_refund (tenant_id, channel, position);
CREATE INDEX refund_by_payment ON order_refund (tenant_id, payment_no);
CREATE INDEX refund_by_order ON order_refund (tenant_id, order_no) WHERE order_no IS NOT NULL;
CREATE INDEX refund_by_serial ON order_refund (tenant_id, channel_serial) WHERE channel_serial IS NOT NULL;
CREATE INDEX refund_by_reference ON order_refund USING gin ("references" jsonb_path_ops)
    WITH (fastupdate = off) WHERE "references" <> '[]';

CREATE TABLE payment_reconciliation_issue (
    tenant_id   uuid NOT NULL,
    position    bigint NOT NULL,
    version     bigint NOT NULL,
    detected_at timestamptz NOT NULL,
    updated_at  timestamptz NOT NULL,
    resolved_at timestamptz,
    id          text COLLATE "C" NOT NULL,
    type        text COLLATE "C" NOT NULL,
    severity    text COLLATE "C" NOT NULL,
    status      text COLLATE "C" NOT NULL,
    channel     text COLLATE "C" NOT NULL,
    business_no text COLLATE "C" NOT NULL,
    payment_no  text COLLATE "C",
    order_no    text COLLATE "C",
    expected    text,
    actual      text,
    amount      numeric,
    currency    text,
    detail      text NOT NULL,
    resolved_by text,
    note        text,
    PRIMARY KEY (tenant_id, id)
);

CREATE INDEX issue_by_position ON payment_reconciliation_issue (tenant_id, position);
CREATE INDEX issue_by_status ON payment_reconciliation_issue (tenant_id, status, severity, position);
CREATE INDEX issue_by_type ON payment_reconciliation_issue (tenant_id, type, position);
CREATE INDEX issue_by_channel ON payment_reconciliation_issue (tenant_id, channel, position);
CREATE INDEX issue_by_business_no ON payment_reconciliation_issue (tenant_id, business_no);
CREATE INDEX issue_by_payment ON payment_reconciliation_issue (tenant_id, payment_no) WHERE payment_no IS NOT NULL;
CREATE INDEX issue_by_order ON payment_reconciliation_issue (tenant_id, order_no) WHERE order_no IS NOT NULL;
