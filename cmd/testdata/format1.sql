-- pg_dump --inserts --no-owner of a database in bookkeeping format 1. Never regenerate it.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA _ratchet;
CREATE FUNCTION _ratchet.admit_readers(view regclass, generation regclass) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
  role text;
BEGIN
  FOR role IN SELECT DISTINCT grantee FROM _ratchet.grants(view), pg_class c
              WHERE privilege = 'SELECT' AND c.oid = generation AND c.relrowsecurity LOOP
    EXECUTE format('GRANT SELECT ON %s TO %s', generation, role);
  END LOOP;
END $$;
CREATE FUNCTION _ratchet.adopt(relation regclass, owned regclass) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
  EXECUTE format('ALTER TABLE %s OWNER TO %s', relation, (SELECT relowner::regrole FROM pg_class WHERE oid = owned));
END $$;
CREATE FUNCTION _ratchet.copy_grants(source regclass, target regclass) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION _ratchet.expect(holds boolean, code text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
  IF holds IS NOT TRUE THEN RAISE 'another writer got there first' USING ERRCODE = code; END IF;
END $$;
CREATE FUNCTION _ratchet.grants(relation regclass) RETURNS TABLE(privilege text, column_name name, grantee text, grantable boolean)
    LANGUAGE sql STABLE
    BEGIN ATOMIC
 SELECT g.privilege_type,
     acl.attname,
         CASE g.grantee
             WHEN 0 THEN 'PUBLIC'::text
             ELSE ((g.grantee)::regrole)::text
         END AS grantee,
     g.is_grantable
    FROM pg_class c,
     LATERAL ( SELECT NULL::name AS name,
             c.relacl
         UNION ALL
          SELECT pg_attribute.attname,
             pg_attribute.attacl
            FROM pg_attribute
           WHERE ((pg_attribute.attrelid = c.oid) AND (NOT pg_attribute.attisdropped))) acl(attname, items),
     LATERAL aclexplode(acl.items) g(grantor, grantee, privilege_type, is_grantable)
   WHERE ((c.oid = (grants.relation)::oid) AND (g.grantee <> c.relowner));
END;
CREATE FUNCTION _ratchet.read_only() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
  RAISE '% is a projection and cannot be written', TG_TABLE_NAME
    USING ERRCODE = 'feature_not_supported', HINT = 'Publish an event instead.';
END $$;
CREATE FUNCTION _ratchet.is_ours(view regclass) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (EXISTS (SELECT FROM pg_trigger WHERE ((pg_trigger.tgrelid = (is_ours.view)::oid) AND (pg_trigger.tgfoid = ('_ratchet.read_only'::regproc)::oid))));
CREATE FUNCTION _ratchet.policies(generation regclass) RETURNS jsonb
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog'
    RETURN (SELECT COALESCE(jsonb_agg(replace(lines.line, (c.relname)::text, 'this'::text) ORDER BY lines.line), '[]'::jsonb) AS "coalesce" FROM pg_class c, LATERAL (SELECT 'ROW LEVEL SECURITY'::text AS "?column?" WHERE c.relrowsecurity UNION ALL SELECT concat_ws(' '::text, 'POLICY', quote_ident((pg_policies.policyname)::text), 'AS', pg_policies.permissive, 'FOR', pg_policies.cmd, 'TO', array_to_string(pg_policies.roles, ', '::text), ('USING '::text || pg_policies.qual), ('WITH CHECK '::text || pg_policies.with_check)) AS concat_ws FROM pg_policies WHERE ((pg_policies.tablename = c.relname) AND (pg_policies.schemaname = '_ratchet'::name))) lines(line) WHERE (c.oid = (policies.generation)::oid));
CREATE FUNCTION _ratchet.replace_view(view text, generation regclass, query text) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE _ratchet.generations (
    projection text NOT NULL,
    number integer NOT NULL,
    revision integer NOT NULL,
    state text NOT NULL,
    table_name text NOT NULL,
    shape jsonb NOT NULL,
    indexed boolean DEFAULT false NOT NULL,
    declared_policies jsonb DEFAULT '[]'::jsonb NOT NULL,
    carried_under text DEFAULT ''::text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    CONSTRAINT generations_state_check CHECK ((state = ANY (ARRAY['building'::text, 'served'::text, 'previous'::text, 'expired'::text])))
);
CREATE FUNCTION _ratchet.serves(name text, generation integer) RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER PARALLEL SAFE
    RETURN (EXISTS (SELECT FROM _ratchet.generations WHERE ((generations.projection = serves.name) AND (generations.number = serves.generation) AND (generations.state = 'served'::text))));
CREATE FUNCTION _ratchet.succeed(old regclass, view regclass) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
  role text;
BEGIN
  FOR role IN SELECT DISTINCT grantee FROM _ratchet.grants(view) LOOP
    EXECUTE format('REVOKE ALL ON %s FROM %s', view, role);
  END LOOP;
  PERFORM _ratchet.copy_grants(old, view);
  EXECUTE format('COMMENT ON VIEW %s IS %L', view, obj_description(old, 'pg_class'));
END $$;
CREATE TABLE _ratchet.checkpoints (
    projection text NOT NULL,
    generation integer NOT NULL,
    topic text NOT NULL,
    partition integer NOT NULL,
    stream integer NOT NULL,
    next_offset bigint NOT NULL,
    leader_epoch integer DEFAULT '-1'::integer NOT NULL,
    current_at timestamp with time zone DEFAULT now() NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE _ratchet.dead_letters (
    projection text NOT NULL,
    parked_by integer NOT NULL,
    held_by integer NOT NULL,
    stream integer NOT NULL,
    record_offset bigint NOT NULL,
    record_time timestamp with time zone,
    record_key bytea,
    record_value bytea,
    record_headers jsonb,
    row_key bytea,
    reason text NOT NULL,
    detail text NOT NULL,
    parked_at timestamp with time zone DEFAULT now() NOT NULL,
    dropped boolean DEFAULT false NOT NULL
);
CREATE TABLE _ratchet.erasures (
    projection text NOT NULL,
    columns text[] NOT NULL,
    key text[] NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE _ratchet.exclusions (
    projection text NOT NULL,
    stream integer NOT NULL,
    first_offset bigint NOT NULL,
    last_offset bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE _ratchet.installation (
    single boolean DEFAULT true NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    format integer NOT NULL,
    CONSTRAINT installation_single_check CHECK (single)
);
CREATE TABLE _ratchet.items_g1 (
    _ratchet_deleted boolean NOT NULL,
    _ratchet_tombstoned boolean NOT NULL,
    _ratchet_stream integer NOT NULL,
    _ratchet_offset bigint NOT NULL,
    id text NOT NULL,
    version bigint,
    name text,
    _ratchet_version bytea NOT NULL,
    _ratchet_tombstone_stream integer,
    _ratchet_tombstone_offset bigint
);
CREATE TABLE _ratchet.items_g2 (
    _ratchet_deleted boolean NOT NULL,
    _ratchet_tombstoned boolean NOT NULL,
    _ratchet_stream integer NOT NULL,
    _ratchet_offset bigint NOT NULL,
    id text NOT NULL,
    version bigint,
    name text,
    _ratchet_version bytea NOT NULL,
    _ratchet_tombstone_stream integer,
    _ratchet_tombstone_offset bigint
);
CREATE TABLE _ratchet.projections (
    name text NOT NULL,
    view_schema text NOT NULL,
    last_generation integer DEFAULT 0 NOT NULL,
    held_revision integer DEFAULT 0 NOT NULL,
    amendments bigint DEFAULT 0 NOT NULL,
    bridged_at xid8
);
CREATE TABLE _ratchet.streams (
    id integer NOT NULL,
    projection text NOT NULL,
    topic text NOT NULL,
    topic_id uuid NOT NULL,
    partition integer NOT NULL,
    retired boolean DEFAULT false NOT NULL
);
ALTER TABLE _ratchet.streams ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME _ratchet.streams_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE _ratchet.writers (
    projection text NOT NULL,
    instance text NOT NULL,
    revision integer NOT NULL,
    state text NOT NULL,
    detail text NOT NULL,
    seen_at timestamp with time zone NOT NULL
);
CREATE VIEW public.items AS
 SELECT t.id,
    t.version,
    t.name
   FROM _ratchet.items_g2 t
  WHERE (NOT t._ratchet_deleted);
INSERT INTO _ratchet.checkpoints VALUES ('items', 1, 'items', 0, 1, 7, 0, '2027-01-02 09:22:39.259672+00');
INSERT INTO _ratchet.checkpoints VALUES ('items', 2, 'items', 0, 1, 7, 0, '2027-01-02 09:22:39.314457+00');
INSERT INTO _ratchet.dead_letters VALUES ('items', 2, 0, 1, 5, '2027-01-02 09:22:39.123+00', '\x6b657074', '\x7b226964223a226b657074222c2276657273696f6e223a3330302c226e616d65223a224c65656473227d', '[]', '\x000000046b657074', 'conflict', 'version 300 is already stored with other content', '2027-01-02 09:22:39.314012+00', false);
INSERT INTO _ratchet.erasures VALUES ('items', '{id}', '{erased}', '2027-01-02 09:22:39.234237+00');
INSERT INTO _ratchet.exclusions VALUES ('items', 1, 6, 6, '2027-01-02 09:22:39.221381+00');
INSERT INTO _ratchet.generations VALUES ('items', 1, 1, 'previous', 'items_g1', '{"key": ["id"], "sql": null, "checks": null, "topics": ["items"], "columns": [{"name": "id", "type": "text", "not_null": true}, {"name": "version", "type": "bigint", "not_null": false}, {"name": "name", "type": "text", "not_null": false}], "indexes": ["USING btree (\"name\")"], "version": ["version"], "versions_restart": false}', true, '[]', '', '2027-01-02 09:22:39.165246+00', '2027-01-09 09:22:39.314457+00');
INSERT INTO _ratchet.generations VALUES ('items', 2, 1, 'served', 'items_g2', '{"key": ["id"], "sql": null, "checks": null, "topics": ["items"], "columns": [{"name": "id", "type": "text", "not_null": true}, {"name": "version", "type": "bigint", "not_null": false}, {"name": "name", "type": "text", "not_null": false}], "indexes": ["USING btree (\"name\")"], "version": ["version"], "versions_restart": false}', true, '[]', 'refuse', '2027-01-02 09:22:39.284226+00', NULL);
INSERT INTO _ratchet.installation VALUES (true, '46b9e34d-474a-4a21-b3e0-52816af3a96d', 1);
INSERT INTO _ratchet.items_g1 VALUES (true, false, 1, 1, 'deleted', 5, NULL, '\x8000000000000005', NULL, NULL);
INSERT INTO _ratchet.items_g1 VALUES (false, false, 1, 6, 'kept', 1099511627776, 'Poison', '\x8000010000000000', NULL, NULL);
INSERT INTO _ratchet.items_g1 VALUES (true, true, 1, 2, 'tombstoned', 5, NULL, '\x8000000000000005', 1, 3);
INSERT INTO _ratchet.items_g1 VALUES (false, false, 0, 0, 'imported', -1, 'Bath', '\x7fffffffffffffff', NULL, NULL);
INSERT INTO _ratchet.items_g2 VALUES (true, false, 1, 1, 'deleted', 5, NULL, '\x8000000000000005', NULL, NULL);
INSERT INTO _ratchet.items_g2 VALUES (false, false, 1, 0, 'kept', 300, 'York', '\x800000000000012c', NULL, NULL);
INSERT INTO _ratchet.items_g2 VALUES (true, true, 1, 2, 'tombstoned', 5, NULL, '\x8000000000000005', 1, 3);
INSERT INTO _ratchet.items_g2 VALUES (false, false, 0, 0, 'imported', -1, 'Bath', '\x7fffffffffffffff', NULL, NULL);
INSERT INTO _ratchet.projections VALUES ('items', 'public', 2, 0, 2, NULL);
INSERT INTO _ratchet.streams OVERRIDING SYSTEM VALUE VALUES (1, 'items', 'items', 'e8cf1720-7b17-9434-2c3e-567cbd782cba', 0, false);
SELECT pg_catalog.setval('_ratchet.streams_id_seq', 3, true);
ALTER TABLE ONLY _ratchet.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (projection, generation, topic, partition);
ALTER TABLE ONLY _ratchet.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (projection, stream, record_offset, held_by);
ALTER TABLE ONLY _ratchet.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY (projection, columns, key);
ALTER TABLE ONLY _ratchet.exclusions
    ADD CONSTRAINT exclusions_pkey PRIMARY KEY (projection, stream, first_offset, last_offset);
ALTER TABLE ONLY _ratchet.generations
    ADD CONSTRAINT generations_pkey PRIMARY KEY (projection, number);
ALTER TABLE ONLY _ratchet.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (single);
ALTER TABLE ONLY _ratchet.items_g1
    ADD CONSTRAINT items_g1_pkey PRIMARY KEY (id);
ALTER TABLE ONLY _ratchet.items_g2
    ADD CONSTRAINT items_g2_pkey PRIMARY KEY (id);
ALTER TABLE ONLY _ratchet.projections
    ADD CONSTRAINT projections_pkey PRIMARY KEY (name);
ALTER TABLE ONLY _ratchet.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (id);
ALTER TABLE ONLY _ratchet.writers
    ADD CONSTRAINT writers_pkey PRIMARY KEY (projection, instance);
CREATE UNIQUE INDEX generations_projection_state_idx ON _ratchet.generations USING btree (projection, state) WHERE (state <> 'expired'::text);
CREATE INDEX items_g1_name_idx ON _ratchet.items_g1 USING btree (name);
CREATE INDEX items_g2_name_idx ON _ratchet.items_g2 USING btree (name);
CREATE UNIQUE INDEX streams_projection_topic_topic_id_partition_idx ON _ratchet.streams USING btree (projection, topic, topic_id, partition) WHERE (NOT retired);
CREATE TRIGGER read_only INSTEAD OF INSERT OR DELETE OR UPDATE ON public.items FOR EACH ROW EXECUTE FUNCTION _ratchet.read_only();
ALTER TABLE ONLY _ratchet.checkpoints
    ADD CONSTRAINT checkpoints_projection_generation_fkey FOREIGN KEY (projection, generation) REFERENCES _ratchet.generations(projection, number) ON DELETE CASCADE;
ALTER TABLE ONLY _ratchet.checkpoints
    ADD CONSTRAINT checkpoints_stream_fkey FOREIGN KEY (stream) REFERENCES _ratchet.streams(id) ON DELETE CASCADE;
ALTER TABLE ONLY _ratchet.dead_letters
    ADD CONSTRAINT dead_letters_stream_fkey FOREIGN KEY (stream) REFERENCES _ratchet.streams(id) ON DELETE CASCADE;
ALTER TABLE ONLY _ratchet.erasures
    ADD CONSTRAINT erasures_projection_fkey FOREIGN KEY (projection) REFERENCES _ratchet.projections(name) ON DELETE CASCADE;
ALTER TABLE ONLY _ratchet.exclusions
    ADD CONSTRAINT exclusions_stream_fkey FOREIGN KEY (stream) REFERENCES _ratchet.streams(id) ON DELETE CASCADE;
ALTER TABLE ONLY _ratchet.generations
    ADD CONSTRAINT generations_projection_fkey FOREIGN KEY (projection) REFERENCES _ratchet.projections(name) ON DELETE CASCADE;
ALTER TABLE ONLY _ratchet.streams
    ADD CONSTRAINT streams_projection_fkey FOREIGN KEY (projection) REFERENCES _ratchet.projections(name) ON DELETE CASCADE;
