import { connect } from '../../../dist/src/agent/joined.js';
import { serve } from '../../tools/serve.js';

const agent = await connect();
serve(
  (request, root) => root.module('entry'),
  (listener) => (request, response) => agent.run((root) => listener(request, response, root)),
);
