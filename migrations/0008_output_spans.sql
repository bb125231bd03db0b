-- The store moves the values out of `whole_releases` in this same transaction, and drops it. So this
-- file must not be applied by hand.

-- A replica of an earlier version stops writing and is no longer ready. Its reads fail too, since
-- `releases` loses the column that it selects.
DELETE FROM active_policy;

-- A key that is long or has U+0000 is stored as a digest. These have its text then, and are
-- otherwise empty.
ALTER TABLE mirrors ADD COLUMN location_spelling TEXT NOT NULL DEFAULT '';
ALTER TABLE mirror_deletions ADD COLUMN entry_spelling TEXT NOT NULL DEFAULT '';

ALTER TABLE releases RENAME TO whole_releases;

CREATE TABLE releases (
    producer TEXT NOT NULL,
    number BIGINT NOT NULL,
    published_at BIGINT NOT NULL,
    -- The head counter and the state that it came from. Zero where that is not known.
    first_head BIGINT NOT NULL DEFAULT 0,
    state_serial BIGINT NOT NULL DEFAULT 0,
    state_written_at BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (producer, number)
);
INSERT INTO releases (producer, number, published_at, first_head, state_serial, state_written_at)
SELECT producer, number, published_at, first_head, state_serial, state_written_at
FROM whole_releases;

-- The releases in a row in which an output was the same. Nothing here is derived from a value.
CREATE TABLE output_spans (
    producer TEXT NOT NULL,
    output TEXT NOT NULL,
    output_spelling TEXT NOT NULL,
    first_release BIGINT NOT NULL,
    last_release BIGINT NOT NULL, -- the largest BIGINT while the current release has it
    withheld TEXT NOT NULL, -- the reason, or empty if it is shared
    -- Where the value is. All zero if it is withheld.
    bundle BIGINT NOT NULL,
    slot BIGINT NOT NULL,
    pieces BIGINT NOT NULL, -- how many bundles it takes, from that one on
    PRIMARY KEY (producer, output, first_release)
);
CREATE INDEX output_spans_by_release ON output_spans (producer, last_release, first_release);

-- The only place that holds values: several small ones in a row, or a piece of a large one.
CREATE TABLE value_bundles (
    producer TEXT NOT NULL,
    id BIGINT NOT NULL,
    has_room BIGINT NOT NULL, -- 1 if more values may join
    body TEXT NOT NULL,
    PRIMARY KEY (producer, id)
);

-- Values that no span leads to any more, and that are still in their bundles.
CREATE TABLE discarded_values (
    producer TEXT NOT NULL,
    bundle BIGINT NOT NULL,
    slot BIGINT NOT NULL,
    pieces BIGINT NOT NULL,
    PRIMARY KEY (producer, bundle, slot)
);

CREATE INDEX arrivals_by_release ON arrivals (producer, release_number);
