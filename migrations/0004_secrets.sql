-- Channel keys and webhook secrets stay out of the log, sealed under the secret key that key_id names.
CREATE TABLE secret (
    tenant_id  uuid NOT NULL,
    name       text COLLATE "C" NOT NULL,
    key_id     text COLLATE "C" NOT NULL,
    ciphertext bytea NOT NULL,
    PRIMARY KEY (tenant_id, name)
);
