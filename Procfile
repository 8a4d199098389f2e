web: python -m app serve --hosted --host :: --port $PORT
