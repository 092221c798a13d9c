-- Names this database's spool folder, so that decisions are never drained into another database.
create table installation (id uuid not null);
insert into installation values (gen_random_uuid());
