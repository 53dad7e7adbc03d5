// One API server serves both parts.
import './admission/policies.ts';
import './admission/port-policy.ts';
