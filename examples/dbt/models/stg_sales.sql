select id as sale_id, day, sku, quantity, cast(cents / 100 as decimal(12, 2)) as amount
from {{ ref('sales') }}
where status = 'paid'
