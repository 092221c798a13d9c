create table sessions (
    hash bytea primary key,
    key uuid not null references keys,
    expires_at timestamptz not null
);

-- A spreadsheet that waits for its policy to be defined.
create table staged_files (
    id uuid primary key,
    key uuid not null references keys,
    data bytea not null,
    created_at timestamptz not null default now()
);

-- Pairs of progress and the lowest cost so far.
alter table jobs add curve json not null default '[]';

-- The log, counted by the hour up to the id in `tallied`, so that a chart need not read it.
create table traffic (
    hour timestamptz not null,
    effect text not null,
    count bigint not null,
    primary key (hour, effect)
);
create table tallied (through uuid not null);
insert into tallied values ('00000000-0000-0000-0000-000000000000');

-- A block range index costs the writer almost nothing, and lets a search for a rare value skip most of the log.
create index decisions_by_blocks on decisions using brin (
    effect text_bloom_ops (n_distinct_per_range = 16), band_name text_bloom_ops (n_distinct_per_range = 100),
    band int4_bloom_ops (n_distinct_per_range = 100), version int4_bloom_ops (n_distinct_per_range = 100),
    reference text_bloom_ops (n_distinct_per_range = 1200, false_positive_rate = 0.002)
) with (pages_per_range = 32, autosummarize = on);

create index sightings_open on sightings (fingerprint) where status = 'open';
