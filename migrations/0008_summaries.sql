-- Under load, autosummarize overflows autovacuum's queue, and Postgres logs each range that it drops.
-- A vacuum summarises too, so one is asked for whenever a partition has grown by a hundredth.
drop index decisions_by_blocks;
create index decisions_by_blocks on decisions using brin (
    effect text_bloom_ops (n_distinct_per_range = 16), band_name text_bloom_ops (n_distinct_per_range = 100),
    band int4_bloom_ops (n_distinct_per_range = 100), version int4_bloom_ops (n_distinct_per_range = 100),
    reference text_bloom_ops (n_distinct_per_range = 1200, false_positive_rate = 0.002)
) with (pages_per_range = 32);

create function vacuum_often(part regclass) returns void language plpgsql as $$
begin
    execute format('alter table %s set (autovacuum_vacuum_insert_threshold = 20000, autovacuum_vacuum_insert_scale_factor = 0.01)', part);
end
$$;
select vacuum_often(inhrelid) from pg_inherits where inhparent = 'decisions'::regclass;

-- Attaching, unlike `create table … partition of`, lets decisions be written meanwhile.
create or replace function add_decisions_month(moment timestamptz) returns void language plpgsql set timezone = 'UTC' set lock_timeout = '1s' as $$
declare
    month timestamptz := date_trunc('month', moment);
    name text := 'decisions_' || to_char(month, 'YYYY_MM');
begin
    perform pg_advisory_xact_lock(hashtext('riskband partitions'));
    if to_regclass(name) is null then
        execute format('create table %I (like decisions including all)', name);
        perform vacuum_often(name::regclass);
        execute format('alter table decisions attach partition %I for values from (%L) to (%L)',
            name, first_id(month), first_id(month + interval '1 month'));
    end if;
exception when check_violation then
    -- The default partition already holds decisions of this month, and goes on taking them.
    null;
end
$$;
