import { answer, given, now, product } from '../support.js';
import { write } from '../workload.js';

const { root, ...options } = given();
const { build, createOrchestrator } = await product('index.js', root);
const orchestrator = await createOrchestrator({ port: 0, ...options });
const registry = orchestrator.registry('default');
const token = orchestrator.leads ? await orchestrator.createToken({ role: 'agent' }) : undefined;

answer(
  { url: orchestrator.url, token },
  {
    watch: (dir) => void registry.watch(dir),
    rollback: () => registry.rollback(),
    token: (role) => orchestrator.createToken({ role }),
    leads: () => orchestrator.leads,
    registry: (name) => void orchestrator.registry(name),
    /** Times the push alone. */
    async push({ dir, ...options }) {
      const bundle = await build(dir);
      const from = now();
      const { timings } = await registry.push(bundle, options);
      return { ms: now() - from, timings };
    },
    /** Saves one module again and again, each time waiting for the watcher's push. */
    async churn({ dir, name, from, to }) {
      for (let stamp = from; stamp < to; stamp++) {
        const swapped = new Promise((resolve) => registry.once('swap', resolve));
        write(dir, [name], stamp);
        await swapped;
      }
    },
  },
);
