// An app has no exports to call, so here each process dials a server of the test's, and answers calls over that.
import { once } from 'node:events';
import net from 'node:net';
import { createInterface } from 'node:readline';
import { processEngine } from 'rootswap/process';
import { onTestFinished } from 'vitest';
import { build, RootswapError } from '../../../src/index.js';
import { engineContract } from '../../engines/contract.js';
import { folder } from '../../support/folder.js';
import { collected } from './support.js';

const main = (names) => `import net from 'node:net';
  import { createInterface } from 'node:readline';
  ${names.map((name) => `import * as ${name} from './${name}.mjs';`).join(' ')}
  const modules = { ${names} };
  const line = net.connect(process.env.CALLS);
  line.write(process.env.ROOTSWAP_GENERATION + '\\n', () => process.send('ready'));
  for await (const call of createInterface({ input: line })) {
    const [module, name] = call.split(' ');
    line.write(modules[module][name]() + '\\n');
  }`;

function bundle(modules) {
  const files = Object.entries(modules).map(([name, { value, uses = [], broken }]) => [
    `${name}.mjs`,
    `${uses.map((used) => `import * as ${used} from '${used in modules ? `./${used}.mjs` : used}';`).join(' ')}
    let calls = 0;
    export const count = () => ++calls;
    export const own = () => ${value};
    export const total = () => own()${uses.map((used) => ` + ${used}.own()`).join('')};
    ${broken ? "throw new Error('out of order');" : ''}`,
  ]);
  return build(folder({ ...Object.fromEntries(files), 'main.mjs': main(Object.keys(modules)) }), {
    app: 'main.mjs',
  });
}

function engine() {
  const CALLS = `${folder()}/calls`;
  const lines = new Map();
  const server = net.createServer(async (socket) => {
    const input = createInterface({ input: socket }).on('error', () => {});
    const answers = input[Symbol.asyncIterator]();
    lines.set(Number((await answers.next()).value), { socket, answers });
    server.emit('line');
  });
  server.listen(CALLS);
  onTestFinished(() => void server.close());

  const engine = processEngine({ base: folder(), env: { CALLS }, output: collected() });
  const prepare = engine.prepare.bind(engine);
  engine.prepare = async (request) => {
    const root = await prepare(request);
    while (!lines.has(root.generation)) await once(server, 'line');
    const { socket, answers } = lines.get(root.generation);
    root.module = (module) => {
      if (!request.manifest.modules.some(({ name }) => name === `${module}.mjs`)) {
        throw new RootswapError('unknown-module', 'call', module);
      }
      const call = (name) => async () => {
        socket.write(`${module} ${name}\n`);
        return Number((await answers.next()).value);
      };
      return { count: call('count'), total: call('total') };
    };
    return root;
  };
  return engine;
}

engineContract({ engine, bundle, brokenLine: 6, takesCalls: false });
