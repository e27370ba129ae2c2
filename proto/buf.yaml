version: v2
lint:
  use:
    - STANDARD
  except:
    # Google's API design guide returns the resource itself, and relays share their frames.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
