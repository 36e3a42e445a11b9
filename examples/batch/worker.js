// A target needs no code of its own to take orders.
import { connect } from 'rootswap/agent';

const agent = await connect({ name: 'worker', base: new URL('slow', import.meta.url) });
process.on('disconnect', () => agent.close());
