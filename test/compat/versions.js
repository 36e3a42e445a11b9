// The two versions of rootswap, each run as a user runs it: by its command line, and imported by its name.
import fs from 'node:fs';
import path from 'node:path';
import { expect } from 'vitest';
import { folder } from '../support/folder.js';
import { finish, launch, project } from '../support/launch.js';
import { releaseDir } from './release.js';

const worker = `
  import { connect } from 'rootswap/agent';
  const agent = await connect({ name: process.argv[2] });
  console.log('connected');
  agent.ready.then(() => console.log('serves ' + JSON.stringify(agent.module('app').describe())));
  setInterval(() => {}, 60_000);`;

const recorder = `
  import { createFleet, scriptedBundle, scriptedEngine } from 'rootswap/testing';
  const fleet = await createFleet({ record: true, engine: () => scriptedEngine() });
  await fleet.join('web');
  await fleet.push(scriptedBundle({ version: 1 }));
  console.log(fleet.recording());`;

function versionAt(name, root) {
  const cli = path.join(root, 'dist/src/cli/main.js');

  /** A user's project with this version installed. */
  function install(files = {}) {
    const dir = folder(files);
    fs.mkdirSync(path.join(dir, 'node_modules'));
    fs.symlinkSync(root, path.join(dir, 'node_modules/rootswap'), 'junction');
    const typescript = 'node_modules/typescript';
    if ('tsconfig.json' in files)
      fs.symlinkSync(path.join(project, typescript), path.join(dir, typescript), 'junction');
    return dir;
  }

  /** Runs a command, expects its exit code, and returns what it printed as JSON. */
  async function run(args, { env, cwd = install(), exits = 0 } = {}) {
    const { code, text, json } = await finish([cli, ...args, '--json'], { cwd, env });
    expect(code, `${name}: rootswap ${args.join(' ')}\n${text}`).toBe(exits);
    return json();
  }

  /** Starts a command that goes on running, and waits for its first line of JSON. */
  async function start(args, { env, cwd = install() } = {}) {
    const running = launch([cli, ...args], { cwd, env });
    return { ...running, first: JSON.parse(await running.printed(/^\{.*\}$/m)) };
  }

  return {
    name,
    root,
    run,
    start,
    push: (files, flags, options) => run(['push', 'logic', ...flags], { ...options, cwd: install(files) }),

    /** `operator` and `agent` are the variables that lead a command or an agent to it. */
    async serve(dataDir, flags = []) {
      const args = ['serve', '--port', '0', '--data-dir', dataDir, '--log-level', 'error', '--json'];
      const { first, signal, exited } = await start([...args, ...flags]);
      const { tokens } = JSON.parse(fs.readFileSync(path.join(dataDir, 'cli.json')));
      const as = (token) => ({ ROOTSWAP_URL: first.url, ROOTSWAP_TOKEN: token });
      const stop = async () => (signal('SIGTERM'), expect(await exited).toBe(0));
      return { operator: as(tokens.operator), agent: as(tokens.agent), stop };
    },

    async startAgent(env, target = name) {
      const running = launch(['worker.mjs', target], { cwd: install({ 'worker.mjs': worker }), env });
      await running.printed(/^connected$/m);
      return running;
    },

    /** Returns the file of a recording of one push. */
    async record() {
      const cwd = install({ 'record.mjs': recorder });
      const { code, text } = await finish(['record.mjs'], { cwd });
      expect(code, text).toBe(0);
      fs.writeFileSync(path.join(cwd, 'recording.json'), text);
      return path.join(cwd, 'recording.json');
    },
  };
}

export const release = versionAt('release', releaseDir);
export const current = versionAt('current', project);
