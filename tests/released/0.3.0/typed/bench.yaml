version: 1
configurations:
  other:
    model: other
    base_url: https://other.example/v1
    api_key: env:OTHER_KEY
    thinking: false
    max_tokens: 4000
    price: {input: 2, output: 8}
