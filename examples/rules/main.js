// node examples/rules/main.js [folder]
// A rule engine in one process, with no socket. Type an order's total, and edit the rules meanwhile.
import { createInterface } from 'node:readline';
import { createOrchestrator } from 'rootswap';

const dir = process.argv[2] ?? new URL('rules', import.meta.url);

const orchestrator = await createOrchestrator({ store: 'memory' });
const registry = orchestrator.registry('rules');
registry.on('push', ({ generation, failure }) => {
  console.log(failure ? `refused: ${failure.message}` : `generation ${generation}`);
});

const agent = await registry.attach({ base: dir });
await registry.watch(dir, { catalog: { index: ['decide'] } });
const rules = agent.module('index');

for await (const line of createInterface(process.stdin)) {
  if (line === 'undo') await registry.rollback().catch(() => {});
  else console.log(rules.decide({ total: Number(line) }));
}
await orchestrator.close();
