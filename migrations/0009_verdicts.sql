-- Checking these for each row took as long as storing it. An audit and its sightings are written
-- in the transaction of its verdicts, and are never deleted.
alter table verdicts drop constraint verdicts_audit_fkey, drop constraint verdicts_fingerprint_fkey;

-- A case's sighting is its own subject, and is found by its fingerprint.
drop index sightings_by_subject;
create index sightings_by_subject on sightings (subject) where subject <> fingerprint;
