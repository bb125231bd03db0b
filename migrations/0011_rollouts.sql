-- Plans that had nothing to apply, and so left no trace in a state.
CREATE TABLE plan_reports (
    consumer TEXT NOT NULL,
    stack TEXT NOT NULL, -- the producer whose state the plan is of, or empty if there is none
    producer TEXT NOT NULL,
    release_number BIGINT NOT NULL,
    inferred BIGINT NOT NULL, -- 1 if it is the release that was read last, and the plan did not show it
    reported_at BIGINT NOT NULL,
    PRIMARY KEY (consumer, stack, producer)
);

-- The last `left_behind` event of each pair, so that no replica or restart repeats it.
CREATE TABLE late_stacks (
    producer TEXT NOT NULL,
    consumer TEXT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (producer, consumer)
);

-- From here on, the `location` of a read of one output is `#` and its name.
CREATE INDEX arrivals_by_consumer ON arrivals (consumer, location);
