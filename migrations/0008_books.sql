-- The summary behind the reports. It is a function of the log, and `counterfoil rebuild` begins it afresh.

-- How far the summary reaches: one row for each span of the log. Only the last one moves.
CREATE TABLE book_mark (
    tenant_id uuid NOT NULL,
    span      bigint NOT NULL,
    position  bigint NOT NULL,
    -- Figures of an earlier edition are ignored, so one small write discards them all.
    edition   bigint NOT NULL,
    -- Each channel's time zone at this position.
    zones     jsonb NOT NULL,
    PRIMARY KEY (tenant_id, span)
);

-- By `grain`: 'ever', 'day' and 'quarter' (of an hour) are running sums, with span 0.
-- 'change' is what one span added to each day, from which any earlier position is reckoned.
CREATE TABLE book_figures (
    tenant_id             uuid NOT NULL,
    edition               bigint NOT NULL,
    span                  bigint NOT NULL,
    -- Days or quarters since 1970.
    period                bigint NOT NULL,
    grain                 text COLLATE "C" NOT NULL,
    channel               text COLLATE "C" NOT NULL,
    merchant_id           text COLLATE "C" NOT NULL,
    currency              text COLLATE "C" NOT NULL,
    at_channel            numeric NOT NULL,
    held_for_confirmation numeric NOT NULL,
    over_refunded         numeric NOT NULL,
    fees                  numeric NOT NULL,
    owed_to_merchant      numeric NOT NULL,
    refunds_in_flight     numeric NOT NULL,
    stranded              numeric NOT NULL,
    mismatched            numeric NOT NULL,
    payments              numeric NOT NULL,
    paid                  numeric NOT NULL,
    paid_stranded         numeric NOT NULL,
    paid_mismatched       numeric NOT NULL,
    refunds               numeric NOT NULL,
    refunded              numeric NOT NULL,
    created               numeric NOT NULL,
    succeeded             numeric NOT NULL,
    ended_unpaid          numeric NOT NULL,
    volume                numeric NOT NULL,
    unconcluded           numeric NOT NULL,
    PRIMARY KEY (tenant_id, edition, grain, span, period, channel, merchant_id, currency)
) WITH (fillfactor = 80);
