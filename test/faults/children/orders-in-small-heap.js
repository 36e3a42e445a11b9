// An orchestrator, or an export or import, for a parent that limits this process's heap.
import { createOrchestrator } from 'rootswap';
import { exportStore, importStore } from '../../../dist/src/store/index.js';

const { transfer, file, ...options } = JSON.parse(process.argv[2]);
if (transfer) await { export: exportStore, import: importStore }[transfer](file, options);
const orchestrator = transfer ? undefined : await createOrchestrator({ port: 0, ...options });
const token = (role) => orchestrator?.createToken({ role });
process.on('disconnect', () => process.exit());
process.on('message', () => void orchestrator.close().then(() => process.exit()));
process.send({ url: orchestrator?.url, agent: await token('agent'), operator: await token('operator') });
