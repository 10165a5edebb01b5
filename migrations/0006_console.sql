-- What proves that someone is a user. Who they are, and what they may do, is in the log.

-- A user has a one-time link or a password, never both.
CREATE TABLE user_secret (
    tenant_id     uuid NOT NULL,
    name          text COLLATE "C" NOT NULL,
    link_sha256   bytea,
    password_hash text,
    PRIMARY KEY (tenant_id, name)
);

CREATE TABLE console_session (
    tenant_id    uuid NOT NULL,
    sha256       bytea NOT NULL,
    name         text COLLATE "C" NOT NULL,
    -- The session ends when the user's stream moves past this.
    user_version bigint NOT NULL,
    expires_at   timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, sha256)
);

-- Lets the console count and list one type's open issues without reading its concluded ones.
CREATE INDEX issue_open_by_type ON payment_reconciliation_issue (tenant_id, type, position) WHERE status = 'open';
