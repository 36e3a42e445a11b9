// An orchestrator that signals a process, itself by default, when a push reaches the phase it is told.
import { createOrchestrator } from 'rootswap';

const orchestrator = await createOrchestrator(JSON.parse(process.argv[2]));
const registry = orchestrator.registry('shop');
let trap;

registry.on('phase', ({ phase, generation }) => {
  // `swap` is announced after the commit and before any target is told.
  if (phase === 'swap') process.send({ committed: { generation, epoch: registry.status().epoch } });
  if (trap?.phase !== phase) return;
  const { pid = process.pid, signal, afterMs } = trap;
  trap = undefined;
  process.send({ sprung: true });
  if (signal && afterMs) setTimeout(() => process.kill(pid, signal), afterMs);
  else if (signal) process.kill(pid, signal);
});

const answers = {
  arm: (given) => void (trap = given),
  leads: () => orchestrator.leads,
  token: (role) => orchestrator.createToken({ role }),
};
process.on('message', async ({ ask, given }) =>
  process.send({ answer: (await answers[ask](given)) ?? null }),
);
process.on('disconnect', () => process.exit());
process.send({ answer: orchestrator.url });
