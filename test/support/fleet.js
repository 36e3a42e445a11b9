import { onTestFinished } from 'vitest';
import { connect } from '../../src/agent/index.ts';
import { build, createOrchestrator } from '../../src/index.ts';
import { folder } from './folder.js';

export const bundleOf = (files) => build(folder(files));

/** A bundle whose `app.version()` answers `version`. */
export const versioned = (version, files = {}) =>
  bundleOf({ 'app.js': `export const version = () => ${JSON.stringify(version)};`, ...files });

export const versionOn = (agent) => agent.run((root) => root.module('app').version());

/** A real orchestrator on SQLite and a loopback port. It and its agents are closed when the test ends. */
export async function fleet(options = {}) {
  const dataDir = options.store ? undefined : (options.dataDir ?? folder());
  const orchestrator = await createOrchestrator({ port: 0, ...options, dataDir });
  onTestFinished(() => orchestrator.close());
  const token = await orchestrator.createToken({ role: 'agent' });
  const { url } = orchestrator;
  const join = async (name, more = {}) => {
    const agent = await connect({ url, token, registry: 'shop', name, closeTimeoutMs: 100, ...more });
    onTestFinished(() => agent.close());
    return agent;
  };
  return { orchestrator, registry: orchestrator.registry('shop'), token, url, dataDir, join };
}

/** The error that a promise rejects with. It is an error if it resolves. */
export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`expected a failure, got ${JSON.stringify(value)}`)),
    (error) => error,
  );

export const targetOf = (registry, name) => registry.status().targets.find((target) => target.name === name);
