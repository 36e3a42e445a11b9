// One agent, for a test that starts it with a small heap.
import { connect } from 'rootswap/agent';

await connect({ ...JSON.parse(process.argv[2]), registry: 'shop' });
process.on('disconnect', () => process.exit());
process.send('connected');
