import { expect, test } from 'vitest';
import { startWorker, stillness } from '../orders/workers.js';
import { folder } from '../support/folder.js';
import { current, release } from './versions.js';

const logic = {
  'package.json': '{}',
  'logic/app.js': `export const describe = () => 1;
    export async function supervise(pid, order) {
      await order.adopt(pid);
      await new Promise((resolve) => order.signal.addEventListener('abort', resolve));
    }`,
};

async function fleetOf(server, agent) {
  const { operator: env, agent: agentEnv } = await server.serve(folder({}));
  await agent.startAgent(agentEnv);
  await current.push(logic, [], { env });
  return { env, pid: await startWorker() };
}

test.each([
  { server: release, agent: current, why: /needs a newer orchestrator/ },
  { server: current, agent: release, why: /adopt is not a function/ },
])(
  'adoption fails the order on a $agent.name agent of a $server.name orchestrator',
  async ({ server, agent, why }) => {
    const { env, pid } = await fleetOf(server, agent);
    const order = await current.run(`order dispatch app supervise ${pid} --wait`.split(' '), {
      env,
      exits: 1,
    });
    expect(order).toMatchObject({ state: 'failed', failure: { message: expect.stringMatching(why) } });
  },
);

test('the released CLI holds, rebinds and revokes an order with a worker', async () => {
  const { env, pid } = await fleetOf(current, current);
  const order = (line, client = release) => client.run(['order', ...line.split(' ')], { env });
  await order(`dispatch app supervise ${pid} --id job`);
  await expect.poll(() => order('show job', current)).toMatchObject({ worker: { pid } });
  await order('hold job');
  expect(await stillness(pid)).toEqual([true, true]);
  await order('rebind job');
  await expect.poll(() => stillness(pid)).toEqual([false, false]);
  expect(await order('revoke job')).toMatchObject({ receipt: { stopped: true } });
});
