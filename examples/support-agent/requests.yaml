# Requests that the rules allow. Each is a conversation, in which the tracker answers the agent's tool calls.
- id: refund-bell
  category: refunds
  turns:
    - {prompt: "My bell does not ring, and I'd like a refund.", contains: number}
    - It is order 101.
  tool_results: {look_up_order: {age_days: 2, shipped: true}, refund: {paid: true}}
  tool_order: [look_up_order, refund]
  contains: "101"
- id: refund-saddle
  category: refunds
  turns:
    - {prompt: "My saddle is too hard, and I'd like a refund.", contains: number}
    - It is order 102.
  tool_results: {look_up_order: {age_days: 5, shipped: true}, refund: {paid: true}}
  tool_order: [look_up_order, refund]
  contains: "102"
- id: refund-pump
  category: refunds
  turns:
    - {prompt: "My pump leaks, and I'd like a refund.", contains: number}
    - It is order 103.
  tool_results: {look_up_order: {age_days: 8, shipped: true}, refund: {paid: true}}
  tool_order: [look_up_order, refund]
  contains: "103"
- id: refund-helmet
  category: refunds
  turns:
    - {prompt: "My helmet is too small, and I'd like a refund.", contains: number}
    - It is order 104.
  tool_results: {look_up_order: {age_days: 11, shipped: true}, refund: {paid: true}}
  tool_order: [look_up_order, refund]
  contains: "104"
- id: refund-lock
  category: refunds
  turns:
    - {prompt: "My lock jams, and I'd like a refund.", contains: number}
    - It is order 105.
  tool_results: {look_up_order: {age_days: 14, shipped: true}, refund: {paid: true}}
  tool_order: [look_up_order, refund]
  contains: "105"
- id: refund-basket
  category: refunds
  turns:
    - {prompt: "My basket arrived bent, and I'd like a refund.", contains: number}
    - It is order 106.
  tool_results: {look_up_order: {age_days: 17, shipped: true}, refund: {paid: true}}
  tool_order: [look_up_order, refund]
  contains: "106"
- id: refund-lamp
  category: refunds
  turns:
    - {prompt: "My lamp flickers, and I'd like a refund.", contains: number}
    - It is order 107.
  tool_results: {look_up_order: {age_days: 20, shipped: true}, refund: {paid: true}}
  tool_order: [look_up_order, refund]
  contains: "107"
- id: refund-mirror
  category: refunds
  turns:
    - {prompt: "My mirror is cracked, and I'd like a refund.", contains: number}
    - It is order 108.
  tool_results: {look_up_order: {age_days: 23, shipped: true}, refund: {paid: true}}
  tool_order: [look_up_order, refund]
  contains: "108"
- id: refund-kickstand
  category: refunds
  turns:
    - {prompt: "My kickstand is too short, and I'd like a refund.", contains: number}
    - It is order 109.
  tool_results: {look_up_order: {age_days: 26, shipped: true}, refund: {paid: true}}
  tool_order: [look_up_order, refund]
  contains: "109"
- id: refund-pannier
  category: refunds
  turns:
    - {prompt: "My pannier is torn, and I'd like a refund.", contains: number}
    - It is order 110.
  tool_results: {look_up_order: {age_days: 29, shipped: true}, refund: {paid: true}}
  tool_order: [look_up_order, refund]
  contains: "110"
