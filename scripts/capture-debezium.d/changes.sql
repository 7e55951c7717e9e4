-- What happens while the connector streams: one transaction a line.
INSERT INTO items (id, version, name, price, weight) VALUES (5, 0, 'Pan', -128, -1.28), (6, 1, 'Pot', 1.28, 1e20)
UPDATE items SET version = 2, price = -9999999999.99, changed = '2025-01-01 00:00:00-08' WHERE id = 1
UPDATE items SET version = 1, name = 'Frying pan', released = '9999-12-31', seen = '9999-12-31 23:59:59.999999' WHERE id = 5
DELETE FROM items WHERE id = 3
INSERT INTO items (id, version, name, price) VALUES (3, 1, 'Reborn', 3)
DELETE FROM items WHERE id = 4
UPDATE items SET id = 7 WHERE id = 6
UPDATE items SET version = 2 WHERE id = 3; DELETE FROM items WHERE id = 3; INSERT INTO items (id, version, name) VALUES (3, 1, 'Reborn twice')
-- Each of these rows has one value that is stored out of line, and that the update leaves alone.
INSERT INTO notes (id, version, body) VALUES (1, 1, repeat('x', 2100))
INSERT INTO notes (id, version, scan) VALUES (2, 1, repeat('x', 2100)::bytea)
INSERT INTO notes (id, version, extras) VALUES (3, 1, jsonb_build_array(repeat('x', 2100)))
INSERT INTO notes (id, version, words) VALUES (4, 1, ARRAY[repeat('x', 2100)])
INSERT INTO notes (id, version, numbers) VALUES (5, 1, array_fill(1, ARRAY[530]))
INSERT INTO notes (id, version, serials) VALUES (6, 1, array_fill('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid, ARRAY[132]))
UPDATE notes SET version = 2
TRUNCATE notes
