-- What tokens were refused lately, so that `outcrop exec` can ask any replica.
CREATE TABLE refusals (
    token TEXT NOT NULL, -- a digest
    asked TEXT NOT NULL, -- a digest of what was asked for
    refusal TEXT NOT NULL, -- JSON
    at_milliseconds BIGINT NOT NULL,
    PRIMARY KEY (token, asked)
);
CREATE INDEX refusals_by_time ON refusals (at_milliseconds);
