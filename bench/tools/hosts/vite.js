import { createServer, createServerModuleRunner } from 'vite';
import { serve } from '../../tools/serve.js';

const options = { root: import.meta.dirname, configFile: false, appType: 'custom', logLevel: 'silent' };
const vite = await createServer({ ...options, server: { middlewareMode: true, ws: false } });
const runner = createServerModuleRunner(vite.environments.ssr, { hmr: { logger: false } });
serve(() => runner.import(`/logic/entry.${process.env.LANGUAGE}`));
