DO $$ BEGIN
  -- An administrator may have made the schema for a role that cannot.
  IF to_regnamespace('_ratchet') IS NULL THEN CREATE SCHEMA _ratchet; END IF;
END $$;

CREATE TABLE _ratchet.installation (
  single boolean PRIMARY KEY DEFAULT true CHECK (single),
  id uuid NOT NULL DEFAULT gen_random_uuid(),
  format integer NOT NULL
);
INSERT INTO _ratchet.installation (format) VALUES (0);

CREATE TABLE _ratchet.projections (
  name text PRIMARY KEY,
  view_schema text NOT NULL,
  last_generation integer NOT NULL DEFAULT 0,
  -- The highest revision rolled back from. No service returns to it by itself.
  held_revision integer NOT NULL DEFAULT 0,
  -- Counts erasures, exclusions and retired streams, which writers cache.
  amendments bigint NOT NULL DEFAULT 0,
  -- Set while the view still shows the previous generation to snapshots older than this transaction.
  bridged_at xid8
);

CREATE TABLE _ratchet.generations (
  projection text NOT NULL REFERENCES _ratchet.projections ON DELETE CASCADE,
  number integer NOT NULL,
  revision integer NOT NULL,
  state text NOT NULL CHECK (state IN ('building', 'served', 'previous', 'expired')),
  table_name text NOT NULL,
  shape jsonb NOT NULL,
  indexed boolean NOT NULL DEFAULT false,
  declared_policies jsonb NOT NULL DEFAULT '[]',
  -- The guard policy under which served rows were carried over, once some were.
  carried_under text NOT NULL DEFAULT '',
  created_at timestamptz NOT NULL DEFAULT now(),
  expires_at timestamptz,
  PRIMARY KEY (projection, number)
);
CREATE UNIQUE INDEX ON _ratchet.generations (projection, state) WHERE state <> 'expired';

-- A stream is one partition of one life of a topic. Rows name the stream they came from.
CREATE TABLE _ratchet.streams (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  projection text NOT NULL REFERENCES _ratchet.projections ON DELETE CASCADE,
  topic text NOT NULL,
  topic_id uuid NOT NULL,
  partition integer NOT NULL,
  retired boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX ON _ratchet.streams (projection, topic, topic_id, partition) WHERE NOT retired;

CREATE TABLE _ratchet.checkpoints (
  projection text NOT NULL,
  generation integer NOT NULL,
  topic text NOT NULL,
  partition integer NOT NULL,
  stream integer NOT NULL REFERENCES _ratchet.streams ON DELETE CASCADE,
  next_offset bigint NOT NULL,
  leader_epoch integer NOT NULL DEFAULT -1,
  -- When the checkpoint was last at the end of its partition, or else first made.
  current_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (projection, generation, topic, partition),
  FOREIGN KEY (projection, generation) REFERENCES _ratchet.generations ON DELETE CASCADE
) WITH (fillfactor = 20);

CREATE TABLE _ratchet.dead_letters (
  projection text NOT NULL,
  parked_by integer NOT NULL,
  -- The generation that keeps it to itself until it is served, or 0 once it is the projection's.
  held_by integer NOT NULL,
  stream integer NOT NULL REFERENCES _ratchet.streams ON DELETE CASCADE,
  record_offset bigint NOT NULL,
  record_time timestamptz,
  record_key bytea,
  record_value bytea,
  record_headers jsonb,
  row_key bytea,
  reason text NOT NULL,
  detail text NOT NULL,
  parked_at timestamptz NOT NULL DEFAULT now(),
  -- A dropped letter keeps only its place, so that a rebuild does not bring it back.
  dropped boolean NOT NULL DEFAULT false,
  PRIMARY KEY (projection, stream, record_offset, held_by)
);

CREATE TABLE _ratchet.exclusions (
  projection text NOT NULL,
  stream integer NOT NULL REFERENCES _ratchet.streams ON DELETE CASCADE,
  first_offset bigint NOT NULL,
  last_offset bigint NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (projection, stream, first_offset, last_offset)
);

CREATE TABLE _ratchet.erasures (
  projection text NOT NULL REFERENCES _ratchet.projections ON DELETE CASCADE,
  -- The key's values as text, which outlast a change of the key's type.
  columns text[] NOT NULL,
  key text[] NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (projection, columns, key)
);

CREATE TABLE _ratchet.writers (
  projection text NOT NULL,
  instance text NOT NULL,
  revision integer NOT NULL,
  state text NOT NULL,
  detail text NOT NULL,
  seen_at timestamptz NOT NULL,
  PRIMARY KEY (projection, instance)
);

-- expect fails a pipelined transaction before its COMMIT is reached.
CREATE FUNCTION _ratchet.expect(holds boolean, code text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF holds IS NOT TRUE THEN RAISE 'another writer got there first' USING ERRCODE = code; END IF;
END $$;

CREATE FUNCTION _ratchet.read_only() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE '% is a projection and cannot be written', TG_TABLE_NAME
    USING ERRCODE = 'feature_not_supported', HINT = 'Publish an event instead.';
END $$;

-- The trigger that keeps a view read-only also marks it as Ratchet's.
CREATE FUNCTION _ratchet.is_ours(view regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = view AND tgfoid = '_ratchet.read_only'::regproc);

-- serves answers as of the reader's snapshot, for the view that bridges a cutover.
CREATE FUNCTION _ratchet.serves(name text, generation integer) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE SECURITY DEFINER
RETURN EXISTS (SELECT FROM _ratchet.generations WHERE projection = name AND number = generation AND state = 'served');

-- policies lists a table's row-level security, in words that do not depend on the table's name.
CREATE FUNCTION _ratchet.policies(generation regclass) RETURNS jsonb LANGUAGE sql STABLE SET search_path = pg_catalog
RETURN (
  SELECT coalesce(jsonb_agg(replace(line, relname, 'this') ORDER BY line), '[]')
  FROM pg_class c, LATERAL (
    SELECT 'ROW LEVEL SECURITY' WHERE c.relrowsecurity
    UNION ALL
    SELECT concat_ws(' ', 'POLICY', quote_ident(policyname), 'AS', permissive, 'FOR', cmd, 'TO', array_to_string(roles, ', '),
                     'USING ' || qual, 'WITH CHECK ' || with_check)
    FROM pg_policies WHERE tablename = c.relname AND schemaname = '_ratchet'
  ) lines (line)
  WHERE c.oid = generation
);

-- adopt hands a new relation to the owner of another, whichever role made it.
CREATE FUNCTION _ratchet.adopt(relation regclass, owned regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('ALTER TABLE %s OWNER TO %s', relation, (SELECT relowner::regrole FROM pg_class WHERE oid = owned));
END $$;

CREATE FUNCTION _ratchet.grants(relation regclass)
RETURNS TABLE (privilege text, column_name name, grantee text, grantable boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT g.privilege_type, acl.attname, CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END, g.is_grantable
  FROM pg_class c,
    LATERAL (SELECT NULL::name, c.relacl
             UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped) acl (attname, items),
    aclexplode(acl.items) g
  WHERE c.oid = relation AND g.grantee <> c.relowner;
END;

CREATE FUNCTION _ratchet.copy_grants(source regclass, target regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  g record;
BEGIN
  FOR g IN SELECT * FROM _ratchet.grants(source)
           WHERE column_name IS NULL OR column_name IN (SELECT attname FROM pg_attribute WHERE attrelid = target)
           EXCEPT SELECT * FROM _ratchet.grants(target) LOOP
    EXECUTE format('GRANT %s %s ON %s TO %s %s', g.privilege, '(' || quote_ident(g.column_name) || ')', target, g.grantee,
                   CASE WHEN g.grantable THEN 'WITH GRANT OPTION' END);
  END LOOP;
END $$;

-- succeed gives a new view the comment and exactly the grants of the relation that had its name.
CREATE FUNCTION _ratchet.succeed(old regclass, view regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  role text;
BEGIN
  FOR role IN SELECT DISTINCT grantee FROM _ratchet.grants(view) LOOP
    EXECUTE format('REVOKE ALL ON %s FROM %s', view, role);
  END LOOP;
  PERFORM _ratchet.copy_grants(old, view);
  EXECUTE format('COMMENT ON VIEW %s IS %L', view, obj_description(old, 'pg_class'));
END $$;

-- Policies hold only for a view that reads with its caller's rights, and such a caller needs SELECT on the table.
CREATE FUNCTION _ratchet.admit_readers(view regclass, generation regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  role text;
BEGIN
  FOR role IN SELECT DISTINCT grantee FROM _ratchet.grants(view), pg_class c
              WHERE privilege = 'SELECT' AND c.oid = generation AND c.relrowsecurity LOOP
    EXECUTE format('GRANT SELECT ON %s TO %s', generation, role);
  END LOOP;
END $$;

-- replace_view points a projection's view at a query and keeps what people have added to the view.
CREATE FUNCTION _ratchet.replace_view(view text, generation regclass, query text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  old regclass := to_regclass(view);
  secured boolean := (SELECT relrowsecurity FROM pg_class WHERE oid = generation);
  definition text;
BEGIN
  IF old IS NOT NULL AND NOT _ratchet.is_ours(old) THEN
    RAISE '% exists and Ratchet did not make it', view USING ERRCODE = 'duplicate_table';
  END IF;
  -- CREATE OR REPLACE clears the options that it does not restate.
  SELECT format('VIEW %s %s AS %s', view, 'WITH (' || string_agg(option, ', ') || ')', query) INTO definition
  FROM (SELECT option FROM pg_class, unnest(reloptions) option
        WHERE oid = old AND NOT (secured AND option LIKE 'security_invoker=%')
        UNION ALL SELECT 'security_invoker=true' WHERE secured) options;
  BEGIN
    EXECUTE 'CREATE OR REPLACE ' || definition;
  EXCEPTION WHEN invalid_table_definition THEN -- a column is dropped or retyped
    EXECUTE format('ALTER VIEW %s RENAME TO %I', view, '_ratchet_' || old::oid);
    EXECUTE 'CREATE ' || definition;
    PERFORM _ratchet.succeed(old, view::regclass);
    EXECUTE format('DROP VIEW %s', old);
  END;
  IF NOT _ratchet.is_ours(view::regclass) THEN
    EXECUTE format('CREATE TRIGGER read_only INSTEAD OF INSERT OR UPDATE OR DELETE ON %s '
                   'FOR EACH ROW EXECUTE FUNCTION _ratchet.read_only()', view);
    PERFORM _ratchet.adopt(view::regclass, generation);
  END IF;
END $$;

GRANT EXECUTE ON FUNCTION _ratchet.serves, _ratchet.expect, _ratchet.is_ours, _ratchet.policies, _ratchet.grants TO PUBLIC;
