#include "sys/btf_uploads.h"

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "btf/downgrade.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

int upload(BpfKernel& kernel, const btf::Btf& types, std::string* log = nullptr) {
  const Bytes bytes = types.serialize();
  uapi::btf_load_attr request{.btf = address_of(bytes.data()),
                              .btf_size = static_cast<std::uint32_t>(bytes.size())};
  if (log != nullptr) {
    request.btf_log_buf = address_of(log->data());
    request.btf_log_size = log->size();
    request.btf_log_level = 1;
  }
  const int status = kernel.call(uapi::BPF_BTF_LOAD, request);
  check_descriptors(status);
  return status;
}

std::string find_complaint(BpfKernel& kernel, const btf::Btf& types) {
  std::string log(std::size_t{16} << 20, '\0');
  const int status = upload(kernel, types, &log);
  const Descriptor if_accepted(kernel, status);
  const std::string_view text = trim(as_c_string(bytes_in(log)));
  return text.empty() ? describe_errno(-status) : std::string(text.substr(text.rfind('\n') + 1));
}

}  // namespace

const BtfUploads::Upload& BtfUploads::find(const std::shared_ptr<const btf::Btf>& types) {
  if (types == nullptr || uploads_.contains(types)) return uploads_[types];
  std::erase_if(uploads_, [](const auto& known) { return known.first.use_count() == 1; });

  btf::Btf adapted = *types;
  btf::remove_externs(adapted);
  Upload result;
  result.context_arguments.add_declarations(adapted);
  int fd = upload(kernel_, adapted);
  if (fd < 0) {
    // Only now is it worth asking, and only about what this object uses.
    for (const btf::Feature feature : btf::features_used(adapted)) {
      if (!Descriptor(kernel_, upload(kernel_, btf::smallest_example(feature))))
        btf::remove_feature(adapted, feature);
    }
    fd = upload(kernel_, adapted);
  }
  if (fd < 0) result.complaint = find_complaint(kernel_, adapted);
  result.fd = Descriptor(kernel_, fd);
  return uploads_[types] = std::move(result);
}

}  // namespace skep::sys
