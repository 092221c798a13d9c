-- Documents are `json`, not `jsonb`: it keeps the order of attributes, and is cheaper to write.

create table keys (
    id uuid primary key,
    name text not null,
    roles text[] not null,
    hash bytea not null constraint keys_hash_unique unique,
    -- The service made it at its start, so no key did.
    bootstrap boolean not null,
    created_at timestamptz not null default now(),
    created_by uuid references keys,
    revoked_at timestamptz,
    revoked_by uuid references keys
);

create table changes (
    id bigint generated always as identity primary key,
    time timestamptz not null default now(),
    key uuid not null references keys,
    action text not null,
    target text not null,
    detail json not null
);
create index changes_by_target on changes (target, id);

create table policies (
    name text primary key,
    -- Of the current definition.
    revision integer not null,
    active integer
);

create table definitions (
    policy text not null references policies,
    revision integer not null,
    definition json not null,
    created_at timestamptz not null default now(),
    created_by uuid not null references keys,
    primary key (policy, revision)
);

create table versions (
    policy text not null,
    version integer not null,
    revision integer not null,
    source text not null,
    size json not null,
    -- Null for a typed version.
    report json,
    created_at timestamptz not null default now(),
    created_by uuid not null references keys,
    primary key (policy, version),
    foreign key (policy, revision) references definitions
);

alter table policies add constraint policies_active_exists foreign key (name, active) references versions;

create table uploads (
    id uuid primary key,
    policy text not null references policies,
    idempotency_key text,
    digest bytea not null,
    summary json not null,
    created_at timestamptz not null default now(),
    created_by uuid not null references keys,
    withdrawn_at timestamptz,
    constraint uploads_idempotent unique (policy, idempotency_key)
);

-- No foreign keys: rows arrive only with their upload, and the checks would triple the time of a COPY.
create table examples (
    id bigint generated always as identity,
    policy text not null,
    upload uuid not null,
    source_id text,
    time timestamptz,
    band text not null,
    attributes json not null,
    withdrawn_at timestamptz,
    primary key (policy, id)
);
create index examples_by_upload on examples (upload);
create index examples_by_source_id on examples (policy, source_id, id) where source_id is not null;

-- A later example with the same id hides an earlier one, until its own upload is withdrawn.
create view current_examples as
select id, policy, upload, source_id, time, band, attributes
from examples e
where withdrawn_at is null and (source_id is null or not exists (
    select from examples later
    where later.policy = e.policy and later.source_id = e.source_id and later.id > e.id
        and later.withdrawn_at is null
));

create table jobs (
    id uuid primary key,
    kind text not null,
    request json not null,
    state text not null default 'queued'
        constraint jobs_state_known check (state in ('queued', 'running', 'succeeded', 'failed', 'cancelled')),
    progress double precision not null default 0,
    result json,
    error text,
    -- Names the attempt that may write here, which fences off a worker that was given up for dead.
    attempt uuid,
    attempts integer not null default 0,
    created_at timestamptz not null default now(),
    created_by uuid not null references keys,
    finished_at timestamptz
);

-- An id is a UUIDv7, which begins with its time. Partitions are months, as ranges of ids.
create table decisions (
    id uuid primary key,
    time timestamptz not null,
    policy text not null,
    version integer,
    -- Of the definition whose guardrails applied.
    revision integer not null,
    key uuid not null,
    subject text,
    reference text,
    band integer not null,
    band_name text not null,
    effect text not null,
    mitigations json not null,
    reason text not null,
    score double precision not null,
    rule integer,
    guardrail integer,
    detail text,
    attributes json not null
) partition by range (id);
create table decisions_default partition of decisions default;
create index decisions_by_policy on decisions (policy, id);
create index decisions_by_subject on decisions (subject, id) where subject is not null;
create index decisions_by_reason on decisions (reason, id) where reason <> 'policy';

-- The least id of a moment.
create function first_id(moment timestamptz) returns uuid language sql immutable strict as $$
    select rpad(lpad(to_hex(least(greatest(ceil(extract(epoch from moment) * 1000), 0), 281474976710655)::bigint), 12, '0'), 32, '0')::uuid
$$;

-- Attaching, unlike `create table … partition of`, lets decisions be written meanwhile.
create function add_decisions_month(moment timestamptz) returns void language plpgsql set timezone = 'UTC' set lock_timeout = '1s' as $$
declare
    month timestamptz := date_trunc('month', moment);
    name text := 'decisions_' || to_char(month, 'YYYY_MM');
begin
    perform pg_advisory_xact_lock(hashtext('riskband partitions'));
    if to_regclass(name) is null then
        execute format('create table %I (like decisions including all)', name);
        execute format('alter table decisions attach partition %I for values from (%L) to (%L)',
            name, first_id(month), first_id(month + interval '1 month'));
    end if;
exception when check_violation then
    -- The default partition already holds decisions of this month, and goes on taking them.
    null;
end
$$;
