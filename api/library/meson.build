sources += files('engine.c', 'exchange.c', 'logger.c', 'terms.c', 'ticket.c')
