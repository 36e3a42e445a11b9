import { onTestFinished } from 'vitest';
import { connect } from '../../src/agent/index.js';
import { createOrchestrator } from '../../src/index.js';
import { folder } from '../support/folder.js';

/** An orchestrator on a real socket, and a way to join it with any engine. All of it ends with the test. */
export async function fleet() {
  const orchestrator = await createOrchestrator({ dataDir: folder(), port: 0 });
  onTestFinished(() => orchestrator.close());
  const token = await orchestrator.createToken({ role: 'agent' });
  return {
    orchestrator,
    token,
    registry: orchestrator.registry('shop'),
    async join(name, engine) {
      const agent = await connect({
        url: orchestrator.url,
        token,
        registry: 'shop',
        name,
        engine,
      });
      onTestFinished(() => agent.close());
      return agent;
    },
  };
}
