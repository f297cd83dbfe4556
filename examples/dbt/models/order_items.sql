with joined as (
    select stg_sales.*, products.name, products.shelf
    from {{ ref('stg_sales') }}
    join {{ ref('products') }} on products.sku = stg_sales.sku
)

select * from joined
