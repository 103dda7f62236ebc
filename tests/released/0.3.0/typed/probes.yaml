version: 1
agents:
  ops:
    - {ask: "Who is the boiler supplier?", expect: Contoso, never: [Fabrikam], chain: [Northwind, Contoso], top: 3}
