-- What the source holds when the connector starts.
CREATE TABLE items (
  id integer PRIMARY KEY,
  version bigint NOT NULL,
  name text NOT NULL,
  price numeric(12,2),
  weight numeric,
  released date,
  seen timestamp,
  checked timestamp(3),
  changed timestamptz,
  tags text[],
  sizes numeric(6,1)[],
  attributes jsonb,
  thumbnail bytea,
  serial uuid,
  active boolean DEFAULT true
);
INSERT INTO items VALUES
  (1, 1, 'Kettle', 49.99, 1.250, '2024-02-29', '2024-02-29 10:11:12.123456', '2024-02-29 10:11:12.123', '2024-02-29 10:11:12.123456+05:30',
   '{kitchen,"a,b"}', '{1.5,-2.5}', '{"big": 9007199254740993, "colour": "red"}', '\x00ff10', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', true),
  (2, 1, 'Köln 東京 😀', -0.01, -12345678901234567890.123456789, '1969-12-31', '1969-12-31 23:59:59.999999', '1901-01-01 00:00:00.001', '1969-07-20 20:17:40Z',
   '{}', '{}', '[]', '', NULL, false),
  (3, 7, 'To be reborn', 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true),
  (4, 1, 'To be deleted', 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true);

CREATE TABLE notes (
  id integer PRIMARY KEY,
  version bigint NOT NULL,
  body text,
  scan bytea,
  extras jsonb,
  words text[],
  numbers integer[],
  serials uuid[]
);
ALTER TABLE notes ALTER body SET STORAGE EXTERNAL, ALTER scan SET STORAGE EXTERNAL, ALTER extras SET STORAGE EXTERNAL,
  ALTER words SET STORAGE EXTERNAL, ALTER numbers SET STORAGE EXTERNAL, ALTER serials SET STORAGE EXTERNAL;
