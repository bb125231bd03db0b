-- A preview's plans: the producer's own, and each that a consumer has made with it.
CREATE TABLE preview_stages (
    preview TEXT NOT NULL,
    consumer TEXT NOT NULL, -- empty for the plan that the preview began with
    stack TEXT NOT NULL, -- the producer whose state the plan is of, or empty if there is none
    made_at_microseconds BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    summary TEXT NOT NULL, -- JSON: names and counts
    outputs TEXT NOT NULL, -- JSON: the planned outputs, after the guard
    PRIMARY KEY (preview, consumer, stack)
);
CREATE INDEX preview_stages_by_stack ON preview_stages (stack);
