import { execFile } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import { median, now, scratch, start, versions } from '../support.js';
import { ALL, LEAF, write } from '../workload.js';

const rounds = 5;

/** `rootswap push` from a new process, by each version's own command, to one orchestrator. */
export async function push({ only = ['js', 'ts'] }) {
  const results = {};
  for (const language of only) {
    const cwd = scratch();
    const dir = path.join(cwd, 'logic');
    for (let copy = 0; copy < 10; copy++) write(path.join(dir, `copy${copy}`), ALL, 1, { language });
    const orchestrator = await start('orchestrator', { dataDir: path.join(cwd, 'data') });
    const env = {
      ...process.env,
      ROOTSWAP_URL: orchestrator.hello.url,
      ROOTSWAP_TOKEN: await orchestrator.ask('token', 'operator'),
      ROOTSWAP_BUILD_CACHE: path.join(cwd, 'cache'),
    };
    const samples = { release: [], current: [] };
    for (let round = 0; round <= rounds; round++) {
      write(path.join(dir, 'copy0'), [LEAF], round + 1, { language });
      for (const [name, root] of Object.entries(versions())) {
        await orchestrator.ask('registry', name);
        const args = [path.join(root, 'dist/src/cli/main.js'), 'push', dir, '-r', name, '--min-targets', '0'];
        const from = now();
        await promisify(execFile)(process.execPath, args, { cwd, env });
        samples[name].push(now() - from);
      }
    }
    await orchestrator.stop();
    // The first push of each uploads everything, and fills the cache.
    results[language] = {
      release: median(samples.release.slice(1)),
      current: median(samples.current.slice(1)),
    };
  }
  return results;
}
