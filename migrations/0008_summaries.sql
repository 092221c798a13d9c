-- Under load, autosummarize overflows autovacuum's queue, and Postgres logs each range that it drops.
-- A vacuum summarises too, so one is asked for whenever a partition has grown by a hundredth.
create function vacuum_often(part regclass) returns void language plpgsql as $$
declare
    blocks regclass := (
        select indexrelid from pg_index join pg_class c on c.oid = indexrelid join pg_am a on a.oid = c.relam
        where indrelid = part and a.amname = 'brin' order by indexrelid limit 1);
begin
    execute format('alter index %s set (autosummarize = off)', blocks);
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
