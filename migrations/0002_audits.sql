-- A trail's files are kept as they came, in chunks, and read again for each check.
create table trails (
    id uuid primary key,
    input json not null,
    -- The last syslog time without a year, from which the next file's years follow.
    calendar timestamp,
    created_at timestamptz not null default now(),
    created_by uuid not null references keys
);

create table trail_files (
    id uuid primary key,
    trail uuid not null references trails on delete cascade,
    position integer not null,
    name text not null,
    options json not null,
    chunks integer not null,
    bytes bigint not null,
    sha256 text not null,
    unique (trail, position)
);

create table trail_chunks (
    -- Deferred, because a file's row is written once all of it has been read.
    file uuid not null references trail_files on delete cascade deferrable initially deferred,
    position integer not null,
    data bytea not null,
    primary key (file, position)
);
alter table trail_chunks alter data set storage external;

-- Hashes of the source ids seen so far, to count a further file's duplicates.
create table trail_ids (
    trail uuid not null,
    id bigint not null,
    primary key (trail, id)
);

create table catalogues (
    name text not null,
    version integer not null,
    source text not null,
    attacks integer not null,
    created_at timestamptz not null default now(),
    created_by uuid not null references keys,
    primary key (name, version)
);

create table audits (
    id uuid primary key,
    kind text not null,
    trail uuid references trails on delete set null,
    catalogue text,
    catalogue_version text,
    summary json not null,
    created_at timestamptz not null default now(),
    created_by uuid not null references keys
);
create index audits_by_trail on audits (trail);

-- One occasion of an attack, however many audits see it. It holds what auditors made of it.
create table sightings (
    fingerprint text primary key,
    -- A hash of the attack and the actor.
    subject text not null,
    first timestamptz,
    last timestamptz,
    status text not null default 'open' constraint sightings_status_known check (status in ('open', 'confirmed', 'dismissed')),
    comment text,
    judged_at timestamptz,
    judged_by uuid references keys
);
create index sightings_by_subject on sightings (subject);

create table verdicts (
    id bigint generated always as identity primary key,
    audit uuid not null references audits,
    fingerprint text not null references sightings,
    attack text not null,
    actor text,
    outcome text not null,
    first timestamptz,
    last timestamptz,
    -- No earlier audit saw it.
    new boolean not null,
    verdict json not null,
    -- Null once the trail is deleted.
    evidence json
);
create index verdicts_by_audit on verdicts (audit, id);
create index verdicts_by_actor on verdicts using hash (actor);
create index verdicts_by_attack on verdicts using hash (attack);

create table suppressions (
    id uuid primary key,
    suppression json not null,
    created_at timestamptz not null default now(),
    created_by uuid not null references keys
);
