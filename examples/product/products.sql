-- Run once, after `product migrate` or the first `product run`.
CREATE OR REPLACE VIEW products AS
SELECT sku, catalog.name, prices.amount AS price,
       (SELECT coalesce(sum(quantity), 0) FROM stock WHERE stock.sku = catalog.sku) AS in_stock
FROM catalog LEFT JOIN prices USING (sku);
