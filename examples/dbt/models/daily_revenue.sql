select day, shelf, count(*) as sales, sum(amount) as revenue
from {{ ref('order_items') }}
group by day, shelf
