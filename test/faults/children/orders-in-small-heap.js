// An orchestrator for a parent that limits this process's heap. With `copy`, it first exports and imports a store.
import { createOrchestrator } from 'rootswap';
import { exportStore, importStore } from '../../../dist/src/store/index.js';

const { copy, ...options } = JSON.parse(process.argv[2]);
if (copy) {
  await exportStore(copy.file, copy.of);
  await importStore(copy.file, options);
}
const orchestrator = await createOrchestrator({ port: 0, ...options });
const token = (role) => orchestrator.createToken({ role });
process.on('disconnect', () => process.exit());
process.on('message', () => void orchestrator.close().then(() => process.exit()));
process.send({ url: orchestrator.url, agent: await token('agent'), operator: await token('operator') });
