create table purpose_models (
    name text not null,
    version integer not null,
    source bytea not null,
    sha256 text not null,
    purposes text[] not null,
    states integer not null,
    transitions integer not null,
    drafted boolean not null,
    created_at timestamptz not null default now(),
    created_by uuid not null references keys,
    primary key (name, version)
);

alter table audits add model text, add model_version integer;

-- A purpose verdict is about a case, and may name several actors. A clear one is no sighting.
alter table verdicts
    alter attack drop not null,
    alter fingerprint drop not null,
    add "case" text,
    -- Hashes, since an index entry has a limited size.
    add actors bigint[];
create index verdicts_by_case on verdicts using hash ("case");
create index verdicts_by_actors on verdicts using gin (actors) where actors is not null;
