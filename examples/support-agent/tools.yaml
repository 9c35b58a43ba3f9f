- name: look_up_order
  description: Gives an order's age in days, and whether it has shipped.
  parameters: &order {type: object, properties: {order: {type: integer}}, required: [order]}
- name: refund
  description: Pays an order back.
  parameters: *order
- name: cancel
  description: Stops an order.
  parameters: *order
