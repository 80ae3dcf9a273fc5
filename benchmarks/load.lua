-- Every request is a new respondent. Arguments: a prefix for their ids, then the studies to take in turn.
local count, prefix, paths = 0, "", {}

function init(args)
  prefix = args[1]
  for i = 2, #args do paths[i - 1] = "/v1/studies/" .. args[i] .. "/next-assignment" end
end

function request()
  count = count + 1
  local body = string.format('{"respondent_id": "%s%d", "attributes": {"age": %d, "region": "r%d"}}',
    prefix, count, 18 + count % 61, count % 4)
  return wrk.format("POST", paths[1 + count % #paths], nil, body)
end
