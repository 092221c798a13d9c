alter table decisions add review uuid;

-- Counts the changes to a policy's precedents, so that replicas can tell when to load them.
alter table policies add precedents bigint not null default 0;

-- An answer to a review is an upload of one example.
alter table uploads add review uuid, add comment text;

create table reviews (
    -- A hash of the policy and the request, so that equal requests meet here.
    id uuid primary key,
    number bigint generated always as identity,
    policy text not null references policies,
    state text not null default 'open' constraint reviews_state_known check (state in ('open', 'answered', 'dismissed', 'withdrawn')),
    cause text not null,
    note text,
    -- The decision that opened it, and copies of what that held.
    decision uuid not null,
    attributes json not null,
    said json not null,
    count bigint not null,
    -- The keys that may follow it. The first opened it.
    keys uuid[] not null,
    opened_at timestamptz not null default now(),
    last_seen timestamptz not null,
    settled_at timestamptz,
    settled_by uuid references keys,
    band text,
    comment text,
    upload uuid references uploads,
    -- Until then the answer is a precedent.
    expires_at timestamptz
);
create index reviews_by_state on reviews (state, number);
create index reviews_open on reviews (policy, number) where state = 'open';
create index reviews_precedents on reviews (policy, expires_at) where expires_at is not null;

-- Policies whose examples have changed since their last inference began.
create table relearning (
    policy text primary key references policies,
    first timestamptz not null default now(),
    due timestamptz not null,
    -- Changes with every request for an inference.
    mark uuid not null default gen_random_uuid(),
    key uuid not null references keys
);
create index jobs_unfinished on jobs (kind) where finished_at is null;

create table webhooks (
    id uuid primary key,
    url text not null,
    events text[] not null,
    secret bytea not null,
    created_at timestamptz not null default now(),
    created_by uuid not null references keys
);

create table deliveries (
    id bigint generated always as identity primary key,
    webhook uuid not null references webhooks on delete cascade,
    event text not null,
    data json not null,
    created_at timestamptz not null default now(),
    attempts integer not null default 0,
    -- Null once it is delivered or given up.
    due timestamptz default now(),
    delivered_at timestamptz,
    error text
);
create index deliveries_by_webhook on deliveries (webhook, id);
create index deliveries_due on deliveries (webhook, due) where due is not null;

create index examples_withdrawn on examples (policy, withdrawn_at) where withdrawn_at is not null;
