"""What a flow of data amounts to, however it is written. For any front end that knows which call fed which."""
